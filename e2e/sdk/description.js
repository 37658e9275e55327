// Checks exchanges against an OpenAPI description.
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

// Svix's description says 3.1 but uses 3.0's "nullable".
function withNulls(_, node) {
  if (node?.nullable !== true) return node;
  const { nullable, ...schema } = node;
  return { anyOf: [schema, { type: "null" }] };
}

export class Description {
  #ajv = addFormats(new Ajv({ strict: false, allErrors: true, logger: false }));

  constructor(text) {
    const { paths, components } = JSON.parse(text, withNulls);
    this.#ajv.addSchema({ components }, "api");
    this.operations = Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, { operationId, responses }]) => ({
        id: operationId.replace(/^v1\./, ""),
        route: new RegExp(`^${method.toUpperCase()} ${path.replace(/\{\w+\}/g, "[^/]+")}$`),
        responses,
      })),
    );
  }

  operationOf({ method, url }) {
    return this.operations.find(({ route }) => route.test(`${method} ${url.pathname}`));
  }

  /** Returns what is wrong with a response, if anything. */
  faultIn(exchange) {
    const { status, type, body } = exchange;
    const { responses } = this.operationOf(exchange);
    const response = responses[status] ?? (status >= 400 ? (responses.default ?? sharedError(status)) : undefined);
    if (!response) return "the status is not described";
    const schema = response.content?.["application/json"].schema;
    if (!schema) return body === "" ? undefined : "no body is described";
    if (type !== "application/json") return `the content type is ${type}`;
    const validate = this.#ajv.getSchema(`api${schema.$ref}`);
    return validate(JSON.parse(body)) ? undefined : this.#ajv.errorsText(validate.errors);
  }
}

// For a description that has Svix's two shapes of error without listing them under each operation.
function sharedError(status) {
  const name = status === 422 ? "HTTPValidationError" : "HttpErrorOut";
  return { content: { "application/json": { schema: { $ref: `#/components/schemas/${name}` } } } };
}
