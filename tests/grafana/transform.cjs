// Run Grafana's own transformations. Reads {transformations, frames} as JSON, and prints the frames.

// The package expects a browser when it loads.
const { window } = new (require("jsdom").JSDOM)("", { url: "http://localhost" });
Object.assign(globalThis, { window, document: window.document });
const grafana = require("@grafana/data");

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformation) => ({
    id: transformation.id,
    name: transformation.name,
    transformation,
  })),
);

const { transformations, frames } = JSON.parse(require("fs").readFileSync(0, "utf8"));
grafana.transformDataFrame(transformations, frames.map(grafana.toDataFrame)).subscribe((results) => {
  const columns = (frame) =>
    frame.fields.map((field) => [grafana.getFieldDisplayName(field, frame, results), field.values]);
  console.log(JSON.stringify(results.map(columns)));
});
