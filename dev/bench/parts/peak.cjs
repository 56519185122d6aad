// Preloaded into a measured process.
process.on("exit", () => process.stdout.write(`peak ${process.resourceUsage().maxRSS}\n`));
