import js from "@eslint/js";
import globals from "globals";

// `scripts/lint` runs ESLint in the repository's root, so these patterns start there.
export default [
  { ignores: ["target/", "**/node_modules/"] },
  js.configs.recommended,
  { files: ["analyzer/**/*.js"], rules: { curly: "error", eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  // A benchmark that Rhino runs.
  { files: ["tests/bench/**/*.js"], languageOptions: { sourceType: "script", globals: globals.rhino } },
  { files: ["analyzer/src/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  // Parts of a test run in the page.
  { files: ["analyzer/browser/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
