// For the SDK, its tests and example, and the auditor's page. `make lint` runs it from the
// project's root.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/dist"] },
  js.configs.recommended,
  { ignores: ["broker/**"], languageOptions: { globals: globals.node } },
  {
    files: ["broker/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: "error", "no-shadow": "error", "prefer-const": "error" },
  },
  ...typescript.configs.strictTypeChecked.map((config) => ({ ...config, files: ["**/src/*.ts"] })),
  {
    files: ["**/src/*.ts"],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
];
