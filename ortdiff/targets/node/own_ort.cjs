// Gives a script, where it lies, the onnxruntime-node that is beside this file. It changes nothing else.
const Module = require("node:module");

const IS_ORT = /^onnxruntime-(node|common)(\/|$)/;
const HERE = require("node:url").pathToFileURL(__filename).href;

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = function (request, parent, isMain, options) {
  const from = IS_ORT.test(request) ? { paths: [__dirname] } : options;
  return resolveFilename.call(this, request, parent, isMain, from);
};

// For `import`. Node tells the kind of a module by a suffix in lower case.
exports.resolve = async (specifier, context, next) => {
  const found = await next(specifier, IS_ORT.test(specifier) ? { ...context, parentURL: HERE } : context);
  return /\.M?JS$/.test(found.url) ? { ...found, format: "module" } : found;
};
