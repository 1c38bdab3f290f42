/**
 * For the migration to version 5: says of each export whether it keeps rows. A source with one publication has the user's,
 * and a membership spells that one's operations as four digits, for insert, update, delete and truncate.
 */
export const MARK_KEPT_ROWS_SQL = `
  UPDATE tidemark.exports e SET state = (left(rtrim(state::text), -1) || ',"savesRows":false,"keepsRows":' || coalesce(
    (state ->> 'kept')::bool OR cardinality(publication_oids) = 1 AND baseline ->> 'membership' ~ '","[01]{2}(0[01]|10)"',
    false) || '}')::json
  FROM tidemark.sources s WHERE s.id = e.source_id`;
