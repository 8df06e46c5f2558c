// For the SDK, and for its tests and example. `make lint` runs it from the project's root.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/dist"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  ...typescript.configs.strictTypeChecked.map((config) => ({ ...config, files: ["**/src/*.ts"] })),
  {
    files: ["**/src/*.ts"],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
];
