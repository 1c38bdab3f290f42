import { testCases } from "./run-cases";

testCases(18, 18);
