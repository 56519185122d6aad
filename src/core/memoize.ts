/** Remembers what `make` gave for each object, for as long as that object lives. */
export function memoize<Key extends object, Value>(make: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, make(key));
    return known.get(key) as Value;
  };
}

/** Joins the lists that `lists` gives. The result is the same array for as long as each of them is. */
export function joined<Item>(lists: () => Item[][]): () => Item[] {
  let known: Item[][] = [];
  let all: Item[] = [];
  return () => {
    const now = lists();
    if (now.length !== known.length || now.some((list, at) => list !== known[at])) all = now.flat();
    known = now;
    return all;
  };
}
