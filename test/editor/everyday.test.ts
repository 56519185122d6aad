// Everyday use in real VS Code. These suites share one editor, which shared-desk.ts starts.
import "./chat/runs";
import "./chat/holds";
import "./chat/writing";
import "./chat/reading";
import "./chat/history";
import "./chat/providers";
import "./chat/unknown-outcomes";
import "./chat/windows";
import "./workspace/files";
// This one replaces the example's workers, so what needs them comes before it.
import "./workspace/workers";
import "./chat/themes";
