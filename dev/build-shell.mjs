export const bundles = (_node) => ({});
export const copies = {};
