import { join } from "node:path";
import { PNG } from "pngjs";
import { expect, test } from "vitest";
import { cliArgs, launch } from "../support/cli";
import { write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject, type Project } from "../support/project";
import { until } from "../support/workspace";

/** Its standard input stays open, as a supervisor would leave it. */
const run = (project: Project, ...args: string[]) =>
  launch(project, process.execPath, [...cliArgs, "run", "Look", "--trust", ...args]);
const inShell = (project: Project, line: string) =>
  launch(project, "sh", ["-c", line, "sh", process.execPath, ...cliArgs, "run", "Look"]);
const sent = ({ model }: Project) => JSON.stringify(model.requests.at(-1)?.messages);
const png = PNG.sync.write(new PNG({ width: 2, height: 2 }));
const diff =
  "diff --git a/.env b/.env\n-OLD_TOKEN=f0rmer9Canary7x2Q\ndiff --git a/a b/a\n\x1B[32m+uses s3cretCanary81xQ\x1B[0m\n";

test.each<[string, string, string | Buffer, RegExp]>([
  ["a diff, masked and without colours", 'cat input | "$@"', diff, /standard input.*\\n\+uses .*Look/],
  ["a file as Windows saves it", '"$@" < input', Buffer.from("\uFEFFZürich\r\n", "utf16le"), /"Zürich/],
  ["an image", '"$@" < input', png, /image\/png/],
])("%s is attached", async (_name, line, input, wanted) => {
  const project = await makeProject();
  write(join(project.root, ".env"), "API_TOKEN=s3cretCanary81xQ\n");
  write(join(project.root, "input"), input);
  project.model.reply("Seen.");
  expect(await inShell(project, line)).toMatchObject({ status: 0, stdout: "Seen.\n" });
  expect(sent(project)).toMatch(wanted);
  expect(sent(project)).not.toContain("Canary");
});

test.each([
  ["printf 'a\\0b'", "It is binary"],
  ["yes | head -c 500001", "the limit is 500,000"],
  ["yes", "over 20 MB"],
])("%s is refused before the model is asked", async (producer, why) => {
  const project = await makeProject();
  const ended = await inShell(project, `${producer} | "$@"`);
  expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining(why) });
  expect(project.model.requests).toEqual([]);
});

test("an open pipe that sends nothing does not hold the run up, and is mentioned", async () => {
  const project = await makeProject();
  project.model.reply("Seen.");
  expect(await run(project)).toMatchObject({
    status: 0,
    stderr: expect.stringContaining("starts without it"),
  });
});

test.each([
  { ends: "during the run", said: "has come now", answer: "Seen.\n" },
  { ends: "after the answer", said: "Waiting for standard input", answer: "Seen again.\n" },
])("late input that ends $ends reaches the model", async ({ ends, said, answer }) => {
  const project = await makeProject({ workers: ["a"] });
  project.model.reply([call("a__read", { id: 1, until: "go" })], "Seen.");
  const running = run(project);
  await until(() => project.arrivals().length > 0);
  await new Promise((resolve) => running.child.stdin.write("3 tests failed", resolve));
  if (ends === "during the run") running.child.stdin.end();
  else {
    project.model.reply("Seen again.");
    project.release("go");
  }
  await until(() => running.output.stderr.includes(said) || running.child.exitCode !== null);
  running.child.stdin.end();
  project.release("go");
  expect(await running).toMatchObject({ status: 0, stdout: answer });
  expect(sent(project).match(/3 tests failed/g)).toHaveLength(1);
});

test("on a terminal, a held call is still asked about after piped input, which cannot answer it", async () => {
  const project = await makeProject({ workers: ["a"] });
  project.model.reply([call("a__write", { id: 1 })], "Done.");
  const onTerminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
  const line = ["sh", "-c", 'echo n | "$@"', "sh", process.execPath, ...cliArgs, "run", "Go", "--trust"];
  const running = launch(project, "python3", ["-c", onTerminal, ...line]);
  await until(() => /y: approve[^]*> /.test(running.output.stdout));
  running.child.stdin.write("y\r");
  expect((await running).status).toBe(0);
  expect(project.arrivedIds()).toEqual([1]);
});
