# Prints each run's score, and then the totals of each set.
def share(test): "\(map(select(test)) | length) of \(length)";

(.[] | del(.set, .state) | tojson),
(group_by(.set)[]
  | map(select(.state == "leaking")) as $leaking
  | map(select(.state == "healthy")) as $healthy
  | "",
    "\(.[0].set):",
    "  right holder, memory and size:      \($leaking | share(.right))",
    "  false leak from one dump:           \($healthy | share(.false_from_one))",
    "  false leak from two dumps:          \($healthy | share(.false_from_two))",
    "  false leak from a dump and its log: \($healthy | share(.false_from_log))")
