import js from "@eslint/js";

// Undefined names are left to the type check, which knows the runtime's globals.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
