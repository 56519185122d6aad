import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/composer.css";
import "./styles/prose.css";
import "./styles/fields.css";
import "./styles/cards.css";
import "./styles/reviews.css";
import "./styles/review-tab.css";
import "./styles/panels.css";
import { render } from "preact";
import { App } from "./components/app";
import { ReviewTab } from "./components/review-tab";
import { returnText } from "./components/composer";
import { askForSnapshot, receive } from "./host";
import { Mirror } from "./mirror";
import { isFollowing, reveal } from "./navigation";
import type { ListedHold } from "./protocol";

const mirror = new Mirror(askForSnapshot, isFollowing);
let reviewed: ListedHold[] = [];

receive((message) => {
  if (message.type === "reveal") return reveal(message.landmark);
  if (message.type === "review") {
    reviewed = message.holds ?? reviewed;
    return render(<ReviewTab {...message} holds={reviewed} />, document.body);
  }
  if (message.type === "text-returned") return returnText(message.text);
  mirror.take(message);
  if (mirror.state) render(<App {...mirror.state} />, document.body);
});
askForSnapshot();
