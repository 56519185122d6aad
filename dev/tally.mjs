// A vitest reporter that ends the output with one plain line.
export default class Tally {
  onTestRunEnd(files, unhandledErrors) {
    const states = files.flatMap((file) => [...file.children.allTests()].map((test) => test.result().state));
    const count = (state) => states.filter((each) => each === state).length;
    // A file that cannot load, a failed hook and a stray rejection fail no test, yet they are failures.
    const suites = files.flatMap((file) => [file, ...file.children.allSuites()]);
    const broken = suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors.length;
    process.once("exit", () => console.log(`${count("passed")} passed, ${count("failed") + broken} failed`));
  }
}
