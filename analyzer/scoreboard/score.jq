# Scores one run, given its reports and what the JVM says that it gained.
def is_leak: .verdict.kind == "leak";
def names_holder: .suspects[0] != null and (.suspects[0].holder // "" | test($holder));

. as [$one, $two, $logged, $other, $gained]
| ($run | split("-")) as [$set, $jvm, $state]
| {$run, $set, $state}
+ if $state == "healthy" then
    {false_from_one: ([$one, $other] | any(is_leak)), false_from_two: ($two | is_leak), false_from_log: ($logged | is_leak)}
  else
    # The JVM has no figure for one holder's Metaspace or thread stacks, so their sizes are not scored.
    ($two.suspects[0] | if $memory == "direct" then .native_bytes else .retained_bytes end) as $size
    | (if $gained[$memory] then ($size // 0) / $gained[$memory] else null end) as $ratio
    | {
        from_two: ($two | names_holder and .suspects[0].memory == $memory),
        at_failure: ($other | if . then names_holder and .suspects[0].memory == $memory else null end),
        size: (if $ratio then $ratio * 100 | round / 100 else null end),
        verdicts: [$one, $two, $logged, $other | .verdict.kind]
      }
    | .right = (.from_two and .at_failure != false and ((.size // 1) - 1 | fabs) <= 0.2)
  end
