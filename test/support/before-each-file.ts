import { reuseTemplates } from "./templates";

reuseTemplates();
