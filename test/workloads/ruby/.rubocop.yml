AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false

# Names beyond ASCII are under test.
Naming/AsciiIdentifiers:
  Enabled: false
Naming/MethodName:
  Enabled: false

# Splitting a method would add frames to the stacks that are tested.
Metrics:
  Enabled: false
