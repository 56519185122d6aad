// Bundled apart, so that a workspace without scripts never loads these parsers.
import { parse, type AnyNode, type Program } from "acorn";
import { transform } from "sucrase";

export interface Compiled {
  /** JavaScript, line for line with the source. */
  code: string;
  imports: { specifier: string; line: number }[];
  exports: string[];
  meta?: { value: unknown; line: number };
}

export interface CompileFault {
  fault: string;
  line: number;
}

/** Reads a module without running any of it. */
export function compile(source: string, isTypeScript: boolean): Compiled | CompileFault {
  try {
    const code = isTypeScript ? stripTypes(source) : source;
    return {
      code,
      ...outline(parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true })),
    };
  } catch (error) {
    const { message, loc } = error as Error & { loc?: { line: number } };
    return { fault: message.replace(/ \(\d+:\d+\)$/, ""), line: loc?.line ?? 1 };
  }
}

function stripTypes(source: string): string {
  return transform(source, { transforms: ["typescript"], disableESTransforms: true }).code;
}

function outline({ body }: Program): Omit<Compiled, "code"> {
  const found: Omit<Compiled, "code"> = { imports: [], exports: [] };
  for (const node of body) {
    if ("source" in node && node.source) {
      found.imports.push({ specifier: String(node.source.value), line: lineOf(node) });
    }
    if (node.type !== "ExportNamedDeclaration") continue;
    const { declaration, specifiers } = node;
    found.exports.push(...specifiers.map(({ exported }) => nameOf(exported)));
    if (declaration && "id" in declaration) found.exports.push(declaration.id.name);
    for (const { id, init } of declaration?.type === "VariableDeclaration" ? declaration.declarations : []) {
      if (id.type !== "Identifier") continue;
      found.exports.push(id.name);
      if (id.name === "meta" && init) found.meta = { value: literal(init), line: lineOf(node) };
    }
  }
  return found;
}

function literal(node: AnyNode): unknown {
  if (node.type === "Literal" && !node.regex && !node.bigint) return node.value;
  if (node.type === "TemplateLiteral" && node.expressions.length === 0) return node.quasis[0]?.value.cooked;
  if (node.type === "UnaryExpression" && node.operator === "-") return -Number(literal(node.argument));
  if (node.type === "ArrayExpression") return node.elements.map((item) => item && literal(item));
  if (node.type !== "ObjectExpression") throw notLiteral(node);
  const members = node.properties.map((member) => {
    if (member.type !== "Property" || member.computed) throw notLiteral(member);
    return [nameOf(member.key), literal(member.value)];
  });
  return Object.fromEntries(members);
}

function notLiteral(node: AnyNode): Error {
  const message = "meta is read without running the file, so it may hold only literal values.";
  return Object.assign(new Error(message), { loc: { line: lineOf(node) } });
}

function nameOf(node: AnyNode): string {
  return node.type === "Identifier" ? node.name : String(literal(node));
}

function lineOf(node: AnyNode): number {
  return node.loc?.start.line ?? 1;
}
