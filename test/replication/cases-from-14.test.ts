import { testCases } from "./run-cases";

testCases(14, 17);
