// Tools look for the description at the root.
export { GET } from "../api/v1/openapi.json/route";
