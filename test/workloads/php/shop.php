<?php

// Runs the acts that its arguments or the lines of its input name, and prints what its own clock measured.

namespace Shop;

require __DIR__ . '/vendor/client.php';

function spin(float $seconds): int
{
    $sum = 0;
    for ($end = hrtime(true) + $seconds * 1e9; hrtime(true) < $end;) {
        for ($i = 0; $i < 200000; $i++) {
            $sum = ($sum * 31 + $i) % 1000003; // spins
        }
    }
    return $sum;
}

trait Priced
{
    public function größe(float $seconds): int
    {
        return spin($seconds); // calls spin
    }
}

final class Basket
{
    use Priced;

    public function __construct(float $seconds)
    {
        foreach ($this->items($seconds) as $item) { // resumes items
        }
    }

    private function items(float $seconds): \Generator
    {
        yield from $this->shelves($seconds); // delegates to shelves
    }

    private function shelves(float $seconds): \Generator
    {
        yield from $this->prices($seconds);
    }

    private function prices(float $seconds): \Generator
    {
        yield array_map(fn ($share) => $this->größe($share), [$seconds]); // maps
    }
}

final class Till
{
    public static function checkout(float $seconds): Basket
    {
        return new Basket($seconds); // calls Basket
    }
}

function chain(): void
{
    Till::checkout(1.0);
}

function fiber(): void
{
    (new \Fiber('Shop\spin'))->start(0.3);
}

function search(): void
{
    $text = str_repeat('some words and no number ', 400);
    for ($end = hrtime(true) + 3e8; hrtime(true) < $end;) {
        preg_match('/(\w+)\s+(\w+)\s+(?:a|b)\d/', "$text a");
    }
}

function descend(int $depth): void
{
    $depth ? descend($depth - 1) : spin(0.2);
}

function recurse(): void
{
    descend(300);
    descend(2000);
}

// Each closure is compiled, run and freed, so the next one gets its memory.
function ask_ann(): void
{
    (eval('return fn () => \Shop\spin(0.0002);'))(); // for Ann
}

function ask_bob(): void
{
    (eval('return fn () => \Shop\spin(0.0002);'))(); // for Bob
}

function churn(): void
{
    for ($end = hrtime(true) + 5e8; hrtime(true) < $end;) {
        ask_ann();
        ask_bob();
    }
}

function timed(string $function, mixed ...$arguments): void
{
    $start = hrtime(true);
    ('Shop\\' . $function)(...$arguments);
    echo $function, ' ', hrtime(true) - $start, "\n";
}

function nap(): void
{
    usleep(400000);
}

/** @param resource $file */
function take_lock($file): void
{
    flock($file, LOCK_EX);
}

function ask_stock(\Client\Connection $connection): void
{
    $connection->ask();
}

function wait(): void
{
    chdir(getenv('FOLDER') ?: '.');
    timed('nap');
    $command = ['/usr/bin/flock', 'lock', '/bin/sh', '-c', 'echo held; /bin/sleep 0.4'];
    $holder = proc_open($command, [1 => ['pipe', 'w']], $pipes);
    fgets($pipes[1]);
    timed('take_lock', fopen('lock', 'c'));
    proc_close($holder);
    timed('ask_stock', new \Client\Connection(getenv('STOCK')));
}

function allocate(): void
{
    echo 'allocated ', strlen(str_repeat('x', 50 << 20)), "\n";
}

function main(array $acts): void
{
    echo "ready\n";
    while ($act = $acts ? array_shift($acts) : trim((string) fgets(STDIN))) {
        ('Shop\\' . $act)();
        echo "finished $act\n";
    }
}

if (PHP_SAPI === 'cli') {
    main(array_slice($argv, 1));
} else {
    ('Shop\\' . $_SERVER['ACT'])();
}
