import { UsageError } from "../../core/errors";
import type { RunView } from "../../core/view";
import { attend } from "../attend";
import type { Command } from "../command";
import { print } from "../output";

export const run: Command = {
  usage: [
    ["run PROMPT", "One run. Takes --worker NAME, --model NAME and --base-url URL."],
    ["run --continue [PROMPT]", "Go on with the latest chat, or resume its unfinished run."],
  ],
  flags: ["approve", "continue", "worker", "model", "base-url"],
  maxWords: Infinity,
  async run(workspace, words, flags) {
    const prompt = words.join(" ");
    const pin = flags.worker === undefined ? undefined : { worker: flags.worker };
    const isResuming = flags.continue && words.length === 0;
    if (!isResuming && !prompt.trim()) throw new UsageError('Say what to do: holdfast run "PROMPT"');
    if (isResuming && pin)
      throw new UsageError("A resumed run keeps the tools it had, so --worker needs a prompt.");
    const chat = flags.continue ? workspace.chats.latest() : workspace.chats.create();
    if (!chat) throw new UsageError("This workspace has no chat to continue.");

    const begin = (): Promise<RunView> =>
      isResuming ? workspace.resume(chat) : workspace.ask(chat, prompt, pin);
    const { run: ended, status } = await attend(workspace, chat, flags, begin);
    if (!flags.json && ended.answer) print(ended.answer);
    return status;
  },
};
