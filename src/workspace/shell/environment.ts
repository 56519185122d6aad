const modelKeys = /^(ANTHROPIC_(API_KEY|AUTH_TOKEN)|OPENAI_API_KEY|HOLDFAST_API_KEY)$/i;
/** The editor's own plumbing, which would turn a program built on Electron into plain Node. */
const editorVariables = /^(ELECTRON_|VSCODE_)/i;
const harmless = new RegExp(
  "^(PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|" +
    "(JAVA|CARGO|RUSTUP|VOLTA|PNPM|GEM)_HOME|(PYENV|RBENV|DOTNET)_ROOT|GO(ROOT|PATH)|" +
    "NVM_DIR|ASDF_DIR|VIRTUAL_ENV|CONDA_PREFIX|DEVELOPER_DIR|SDKROOT)$",
);

/** Nobody is there to page, type or close an editor. */
const unattended = {
  TERM: "dumb",
  NO_COLOR: "1",
  PAGER: "cat",
  GIT_PAGER: "cat",
  EDITOR: "false",
  VISUAL: "false",
  GIT_EDITOR: "false",
  GIT_SEQUENCE_EDITOR: "false",
  GIT_MERGE_AUTOEDIT: "no",
  GIT_TERMINAL_PROMPT: "0",
};

export function commandEnvironment(env: NodeJS.ProcessEnv, isConfined: boolean): Record<string, string> {
  const variables = Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined);
  // The key may also be there under another name. A short one is a placeholder for a local model.
  const keys = variables
    .filter(([name, value]) => modelKeys.test(name) && value.length >= 6)
    .map(([, key]) => key);
  const passed = variables
    .filter(([name, value]) => !modelKeys.test(name) && !keys.some((key) => value.includes(key)))
    .filter(([name]) => (isConfined ? harmless.test(name) : !editorVariables.test(name)));
  return { ...Object.fromEntries(passed), ...unattended };
}
