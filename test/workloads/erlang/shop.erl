%% Runs a known chain of calls for each line of its input.
-module(shop).
-export([serve/0, chain/0]).

spin(0, Sum) -> Sum;
spin(Left, Sum) ->
    Mixed = ((Sum * 31 + Left) rem (Left + 3) * 17) rem (Left + 5),
    spin(Left - 1, ((Mixed * 13) rem (Left + 7) * 11 + Left) rem (Left + 11)).

price(Count) -> 1 + spin(Count, 0).

total(Counts) -> 1 + lists:sum(lists:map(fun price/1, Counts)).

checkout(End) ->
    Total = total([1000000]),
    case erlang:monotonic_time(millisecond) < End of
        true -> checkout(End);
        false -> Total
    end.

chain() ->
    io:format("total ~b~n", [checkout(erlang:monotonic_time(millisecond) + 3000)]),
    io:format("finished~n").

serve() ->
    io:format("schedulers ~b~nready~n", [erlang:system_info(schedulers)]),
    "\n" = io:get_line(""),
    chain(),
    serve().
