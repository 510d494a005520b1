// Runs the acts that its arguments or the lines of its input name, and prints what its own clock measured.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;

namespace Shop;

public static class Work
{
    // It needs no frame.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Mix(long sum, long next) => ((sum * 31 + next) % 1000003 * 17) % (next | 1);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Spin(double seconds)
    {
        long sum = 0;
        for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < seconds;)
        {
            for (int i = 0; i < 20000; i++)
            {
                sum += Mix(sum, i);
            }
        }
        return sum;
    }
}

public sealed class Basket<T>
{
    public sealed class Shelf
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public long Größe(double seconds) => Work.Spin(seconds) + 1;
    }

    public Basket(double seconds)
    {
        foreach (long price in Prices(seconds))
        {
            Console.WriteLine($"price {price}");
        }
    }

    static IEnumerable<long> Prices(double seconds)
    {
        yield return new[] { "one" }.Select(item => Measure() + item.Length).Sum();

        [MethodImpl(MethodImplOptions.NoInlining)]
        long Measure() => new Shelf().Größe(seconds) + 1;
    }
}

public static class Acts
{
    static readonly object Stock = new();
    static readonly ReaderWriterLockSlim Ledger = new();

    static async Task Checkout()
    {
        await Task.CompletedTask;
        _ = new Basket<string>(3);
    }

    static void Chain() => Checkout().Wait();

    static void Timed(Action action)
    {
        long start = Stopwatch.GetTimestamp();
        action();
        Console.WriteLine($"{action.Method.Name} {Stopwatch.GetTimestamp() - start}");
    }

    static void Nap() => Thread.Sleep(400);

    static void TakeMonitor()
    {
        lock (Stock)
        {
        }
    }

    static void TakeLedger()
    {
        Ledger.EnterReadLock();
        Ledger.ExitReadLock();
    }

    static void Contend(Action enter, Action exit, Action take)
    {
        using var held = new ManualResetEventSlim();
        new Thread(() =>
        {
            enter();
            held.Set();
            Thread.Sleep(600);
            exit();
        }).Start();
        held.Wait();
        Timed(take);
    }

    static Socket connection;

    static void AskStock()
    {
        connection.Send("POST / HTTP/1.0\r\n\r\n"u8);
        connection.Receive(new byte[1000]);
    }

    static void Wait()
    {
        Timed(Nap);
        Contend(() => Monitor.Enter(Stock), () => Monitor.Exit(Stock), TakeMonitor);
        Contend(Ledger.EnterWriteLock, Ledger.ExitWriteLock, TakeLedger);
        connection = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        connection.Connect(IPEndPoint.Parse(Environment.GetEnvironmentVariable("STOCK")));
        Timed(AskStock);
    }

    public static long Ann() => Work.Spin(0.004) + 1;

    public static long Bob() => Work.Spin(0.004) + 1;

    // This assembly is loaded again, run and unloaded, so the next copy's code can get the same addresses.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RunCopy(string method)
    {
        var context = new AssemblyLoadContext(method, isCollectible: true);
        using var file = File.OpenRead(typeof(Acts).Assembly.Location);
        context.LoadFromStream(file).GetType("Shop.Acts").GetMethod(method).Invoke(null, null);
        context.Unload();
    }

    static void AskAnn() => RunCopy("Ann");

    static void AskBob() => RunCopy("Bob");

    static void Churn()
    {
        for (int round = 0; round < 120; round++)
        {
            (round % 3 == 0 ? (Action)AskAnn : AskBob)();
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    static void Main(string[] arguments)
    {
        var acts = new Dictionary<string, Action> { ["chain"] = Chain, ["wait"] = Wait, ["churn"] = Churn };
        // The pool has an idle worker from here on.
        Task.Run(() => Console.WriteLine("ready")).Wait();
        for (var left = new Queue<string>(arguments); (left.Count > 0 ? left.Dequeue() : Console.ReadLine()) is { } act and not "end";)
        {
            acts[act]();
            Console.WriteLine($"finished {act}");
        }
    }
}
