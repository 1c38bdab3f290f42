/** Finds the codes of errors and warnings in the source: the text that is given to anything named `code`. */
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import ts from "typescript";

const ROOT = path.join(import.meta.dirname, "../..");

export interface FoundCode {
  /** With `*` for each part that is filled in at run time. */
  code: string;
  node: ts.Node;
}

function descendants(node: ts.Node, all: ts.Node[] = []): ts.Node[] {
  all.push(node);
  node.forEachChild((child) => void descendants(child, all));
  return all;
}

function textsOf(node: ts.Node | undefined): string[] {
  if (!node) return [];
  if (ts.isStringLiteralLike(node)) return [node.text];
  if (ts.isTemplateExpression(node))
    return [[node.head, ...node.templateSpans.map(({ literal }) => literal)].map(({ text }) => text).join("*")];
  if (ts.isConditionalExpression(node)) return [node.whenTrue, node.whenFalse].flatMap(textsOf);
  if (ts.isBinaryExpression(node) && node.operatorToken.kind === ts.SyntaxKind.QuestionQuestionToken)
    return textsOf(node.right);
  return ts.isParenthesizedExpression(node) || ts.isAsExpression(node) ? textsOf(node.expression) : [];
}

const isCode = ({ name }: { name: ts.Node }) => name.getText() === "code";

/** Each function that has a parameter `code`, with that parameter's place. */
function codeTakers(nodes: ts.Node[]): [string, number][] {
  return nodes.filter(ts.isFunctionLike).flatMap((taker) => {
    const name = (taker.name ?? (taker.parent as ts.NamedDeclaration).name)?.getText();
    const place = taker.parameters.findIndex(isCode);
    return name && place >= 0 ? [[name, place] as [string, number]] : [];
  });
}

function givenAsCode(node: ts.Node, takers: Map<string, number>): ts.Node | undefined {
  if (ts.isPropertyAssignment(node) && isCode(node))
    return node.parent.properties.some((other) => other.getText() === 'level: "info"') ? undefined : node.initializer;
  if (ts.isVariableDeclaration(node) && isCode(node)) return node.initializer;
  if (ts.isCallExpression(node)) {
    const name = node.expression.getText().replace(/^this\./, "");
    const cannotFail = name === "check" && node.arguments.length === 2;
    return cannotFail ? undefined : node.arguments[takers.get(name) ?? -1];
  }
  if (ts.isReturnStatement(node) && node.expression && ts.isArrayLiteralExpression(node.expression))
    if (ts.findAncestor(node, ts.isFunctionLike)?.type?.getText().startsWith("[code:"))
      return node.expression.elements[0];
  return undefined;
}

/** A query whose branches each select a code first. */
function selectedAsCode(node: ts.Node): string[] {
  const sql = ts.isTemplateLiteral(node) ? node.getText() : "";
  return sql.includes("' AS code") ? [...sql.matchAll(/^ *SELECT '(\w+)'/gm)].map(([, code]) => code!) : [];
}

export function findProblemCodes(): FoundCode[] {
  const files = ["lib", "app"]
    .flatMap((top) => readdirSync(path.join(ROOT, top), { recursive: true }).map((file) => `${top}/${String(file)}`))
    .filter((file) => /(?<!\.test)\.tsx?$/.test(file))
    .map((file) => ts.createSourceFile(file, readFileSync(path.join(ROOT, file), "utf8"), ts.ScriptTarget.Latest, true))
    .map((file) => descendants(file));
  const exported = files.flatMap((nodes) =>
    codeTakers(nodes.filter((node) => ts.isFunctionDeclaration(node) && node.getText().startsWith("export"))),
  );
  return files.flatMap((nodes) => {
    const takers = new Map([...exported, ...codeTakers(nodes)]);
    return nodes.flatMap((node) =>
      [...textsOf(givenAsCode(node, takers)), ...selectedAsCode(node)]
        .filter((code) => /^[a-z*][a-z_*]+$/.test(code))
        .map((code) => ({ code, node })),
    );
  });
}
