# Prints each watch's score, and then the totals of each set.
def share(test): "\(map(select(test)) | length) of \(length)";

(.[] | del(.set, .state, .memory) | tojson),
(group_by(.set)[]
  | map(select(.state == "leaking" and .memory == "heap")) as $heap
  | map(select(.state == "leaking" and .memory != "heap")) as $outside
  | "",
    "\(.[0].set):",
    "  heap leak, with the right holder:     \($heap | share(.right_memory and .right_holder))",
    "  heap leak, with the right line:       \($heap | share(.right_memory and .right_line))",
    "  leak outside it, in the right memory: \($outside | share(.right_memory))",
    "  false leak:                           \(map(select(.state == "healthy")) | share(.verdict == "leak"))")
