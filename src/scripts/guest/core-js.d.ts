declare module "core-js-pure/actual/*" {
  const implementation: unknown;
  export default implementation;
}
