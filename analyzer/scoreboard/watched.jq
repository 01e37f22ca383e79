# Scores the report of one watch. A cache whose bound the heap has no room for is `heap_too_small`.
def is_fault: .verdict.kind | IN("leak", "heap_too_small");

($run | split("-")) as [$set, $jvm, $state]
| {$run, $set, $state, $memory, verdict: .verdict.kind}
+ if $state == "healthy" then {} else
    # Program.text only makes a string for the line that calls it.
    ([.suspects[0].allocated_at[0].frames[]? | select(.class != "shop.Program")][0] // {}) as $frame
    | {
        right_memory: (is_fault and .verdict.memory == $memory),
        right_holder: (is_fault and (.verdict.holder // "" | test($holder))),
        right_line: (if $memory == "heap" then "\($frame.class):\($frame.line)" | test($line) else null end)
      }
  end
