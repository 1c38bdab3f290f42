import { apiRoute } from "@/app/_server/api-route";
import { Refusal } from "@/lib/domain/problem";

const unknownRoute = apiRoute<{ path: string[] }>(({ params }) => {
  throw new Refusal(404, {
    code: "unknown_route",
    message: `The API has no route /api/${params.path.join("/")}.`,
    hint: "Check the spelling. Routes start with /api/v1, as in /api/v1/sources.",
  });
});

export {
  unknownRoute as DELETE,
  unknownRoute as GET,
  unknownRoute as PATCH,
  unknownRoute as POST,
  unknownRoute as PUT,
};
