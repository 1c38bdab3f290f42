/** The web server tells routes and actions in this header which address a request came from. No client can set it. */
export const CLIENT_ADDRESS_HEADER = "x-tidemark-client";
