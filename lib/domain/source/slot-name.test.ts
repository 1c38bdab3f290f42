import { expect, test } from "vitest";
import { chooseSlotName } from "./slot-name";

const ID = "0a1b2c3d-0000-4000-8000-000000000000";
const BY_ID = "tidemark_0a1b2c3d000040008000000000000000";

test.for<[string, string[], string[], string]>([
  ["my-shop", ["tidemark_my_shop2"], [], "tidemark_my_shop"],
  ["shop", ["tidemark_shop"], [], "tidemark_shop_0a1b2c"],
  ["shop", [], ["tidemark_shop_updates"], "tidemark_shop_0a1b2c"],
  ["shop", ["tidemark_shop_guard"], [], "tidemark_shop_0a1b2c"],
  ["shop", ["tidemark_shop_copy_2"], [], "tidemark_shop_0a1b2c"],
  ["shop-copy", ["tidemark_shop"], [], BY_ID],
  ["x".repeat(39), [], [], `tidemark_${"x".repeat(39)}`],
  ["x".repeat(40), [], [], `tidemark_${"x".repeat(32)}_0a1b2c`],
])("%s beside the slots %j and the publications %j gets %s", ([name, slots, publications, expected]) => {
  expect(chooseSlotName(name, ID, { slots, publications })).toBe(expected);
});
