import { refuseAllBut } from "@/app/_server/wrong-method";

// Tools look for the description at the root.
export { GET } from "../api/v1/openapi.json/route";

export const { DELETE, OPTIONS, PATCH, POST, PUT } = refuseAllBut("GET");
