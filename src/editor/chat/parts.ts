import type { Workspace } from "../../app/workspace";
import { Emitter } from "../../core/emitter";
import type { Panel } from "../../webview/protocol";
import type { ModelAccess } from "../model-access";
import type { Draft } from "./draft";
import type { OpenChat } from "./open-chat";

/** The state behind the Chat view. None of it lives in the page. */
export interface ChatParts {
  workspace: Workspace;
  open: OpenChat;
  access: ModelAccess;
  draft: Draft;
  panel: OpenPanel;
}

export class OpenPanel {
  readonly changed = new Emitter();
  current?: Panel;

  set(panel: Panel | undefined): void {
    this.current = panel;
    this.changed.fire();
  }
}
