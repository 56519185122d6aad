// A vitest reporter that ends the output with the retries, the counts, and a line that names what was skipped.
const isSkipped = (test) => test.result().state === "skipped";

/** A file or suite that was skipped whole is named once, in place of its tests. */
function skippedNames(parent) {
  const tests = parent.type === "test" ? [parent] : [...parent.children.allTests()];
  if (!tests.some(isSkipped)) return [];
  if (!tests.every(isSkipped)) return [...parent.children].flatMap(skippedNames);
  return [
    parent.type === "module"
      ? parent.relativeModuleId
      : `${parent.module.relativeModuleId} > ${parent.fullName}`,
  ];
}

export default class Tally {
  onTestRunEnd(files, unhandledErrors) {
    const tests = files.flatMap((file) => [...file.children.allTests()]);
    const count = (state) => tests.filter((test) => test.result().state === state).length;
    // Vitest does not say why a first try failed, and that may be a race in the product.
    const retried = tests.filter((test) => test.diagnostic()?.flaky);
    // A file that cannot load, a failed hook and a stray rejection fail no test, yet they are failures.
    const suites = files.flatMap((file) => [file, ...file.children.allSuites()]);
    const broken = suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors.length;
    const skipped = files.flatMap(skippedNames).sort();
    process.once("exit", () => {
      for (const test of retried) {
        const [{ message } = {}] = test.result().errors ?? [];
        console.log(`Needed a second try: ${test.fullName}\n${message}\n`);
      }
      console.log(
        `${count("passed")} passed, ${count("failed") + broken} failed, ${count("skipped")} skipped`,
      );
      console.log(`Skipped: ${skipped.join("; ") || "nothing"}`);
    });
  }
}
