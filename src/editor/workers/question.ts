import * as vscode from "vscode";
import { oneLine } from "../../core/text";
import type { QuestionAnswer, WorkerQuestion } from "../../core/worker";
import { newId } from "../../system/ids";
import { forPicker, forTooltip } from "../neutral";
import { command } from "../wiring";
import { Form } from "./form";
import { tell } from "./notices";

/**
 * Announces a worker's question, and opens its form when the user turns to it. A form that opened by itself
 * would take the keys meant for the chat, and an Enter among them would send it.
 */
export async function elicit(question: WorkerQuestion, signal: AbortSignal): Promise<QuestionAnswer> {
  if (signal.aborted) return { action: "cancel" };
  const { worker, message } = question;
  const ended = new vscode.CancellationTokenSource();
  const form = new Form(question, ended.token);
  let settle: (answer: QuestionAnswer) => void = () => {};
  const answered = new Promise<QuestionAnswer>((resolve) => (settle = resolve));
  const withdraw = (): void => settle({ action: "cancel" });

  async function open(): Promise<void> {
    // A notification cannot be taken back, so its buttons outlive the question.
    if (ended.token.isCancellationRequested) return tell(`"${worker}" no longer waits for this answer.`);
    const answer = await form.show();
    if (answer) settle(answer);
  }

  signal.addEventListener("abort", withdraw);
  const reminder = remind(question, open);
  tell(
    `The worker "${worker}" asks: ${oneLine(message, 400)}`,
    { title: "Answer", run: open },
    { title: "Decline", run: () => settle({ action: "decline" }) },
  );
  try {
    return await answered;
  } finally {
    signal.removeEventListener("abort", withdraw);
    ended.cancel();
    reminder.dispose();
  }
}

/** The notification soon hides, so the status bar keeps a way to the question for as long as it is open. */
function remind({ worker, message }: WorkerQuestion, open: () => Promise<void>): vscode.Disposable {
  const id = `holdfast.answer.${newId()}`;
  const item = vscode.window.createStatusBarItem(id, vscode.StatusBarAlignment.Left);
  item.name = "Holdfast: Worker's Question";
  item.text = `$(question) ${forPicker(oneLine(worker, 30))} has a question`;
  item.tooltip = forTooltip(message);
  item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
  item.command = id;
  item.show();
  return vscode.Disposable.from(item, command(id, open));
}
