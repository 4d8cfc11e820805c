/**
 * Returns a value of the same type and shape that is not equal to `value`, so that only a comparison notices.
 * @param {any} value
 * @returns {any}
 */
function autocode_other_value(value, depth = 0) {
  const other = (/** @type {unknown} */ part) => autocode_other_value(part, depth + 1);
  if (value === null || value === undefined || typeof value === "function" || depth > 3) return value;
  if (typeof value === "boolean") return !value;
  if (typeof value === "number") return -7 - Math.abs(value || 0);
  if (typeof value === "string") return "?".repeat(value.length || 1);
  if (typeof value.then === "function") return value.then(other);
  if (Array.isArray(value)) return value.map(other);
  if (typeof value !== "object" || Object.keys(value).length === 0) return null;
  const copy = Object.create(Object.getPrototypeOf(value));
  for (const key of Object.keys(value)) copy[key] = other(value[key]);
  return copy;
}

/**
 * Returns the function's own argument if that could pass for `value`, and else something of another size.
 * @param {any} value
 * @param {unknown} argument
 * @returns {any}
 */
function autocode_other_shape(value, argument) {
  if (typeof value === "boolean") return false;
  if (typeof value === "number") return 2 * Math.abs(value || 0) + 97;
  if (typeof value === "string") return typeof argument === "string" && argument !== value ? argument : value.repeat(2) || 1;
  if (value && typeof value.then === "function") return value.then((/** @type {unknown} */ result) => autocode_other_shape(result, argument));
  if (Array.isArray(value)) return value.length > 0 ? [] : [1];
  return 1;
}

/**
 * Returns one value for any other, and no sooner than that is there.
 * @param {any} value
 * @returns {any}
 */
function autocode_lost_value(value) {
  return value && typeof value.then === "function" ? value.then(() => 1) : 1;
}

// The calls are in the file that this is added to.
void [autocode_other_value, autocode_other_shape, autocode_lost_value];
