import js from "@eslint/js";

export default [
  js.configs.recommended,
  // The type checker finds undefined names, and knows the browser's.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error"} },
];
