// Says at exit how much processor time the process has taken, on all of its threads and in the kernel.
process.on("exit", () => {
  const { user, system } = process.cpuUsage();
  require("node:fs").writeSync(2, `processor ${(user + system) / 1000}\n`);
});
