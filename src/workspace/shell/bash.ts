/**
 * Arguments that have bash run `line` with no input, and with both outputs on one real pipe.
 * That keeps them in order, and Node's own streams are sockets, which `> /dev/stderr` cannot open.
 */
export function bashArguments(line: string): string[] {
  return ["-c", 'exec </dev/null > >(command -p cat) 2>&1; exec "$BASH" -c "$1" bash', "bash", line];
}
