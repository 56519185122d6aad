const mostShown = 30;

/** Those that contain the word. A match at the start of the last name ranks first, then the shallower path. */
export function bestMatches<Choice extends { text: string }>(choices: Choice[], word: string): Choice[] {
  const wanted = word.slice(1).toLowerCase();
  const ranked = choices.flatMap((choice) => {
    const whole = choice.text.slice(1).toLowerCase();
    if (!whole.includes(wanted)) return [];
    const names = whole.split(/[/:]/).filter(Boolean);
    const closeness = whole === wanted ? 0 : names.at(-1)?.startsWith(wanted) ? 1 : 2;
    return [{ choice, closeness, depth: names.length }];
  });
  ranked.sort((a, b) => a.closeness - b.closeness || a.depth - b.depth);
  return ranked.slice(0, mostShown).map(({ choice }) => choice);
}
