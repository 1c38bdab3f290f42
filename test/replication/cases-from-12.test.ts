import { testCases } from "./run-cases";

testCases(12, 18);
