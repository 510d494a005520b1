import java.util.concurrent.locks.LockSupport;

/** Virtual threads work just after each wait, at a known depth below one of two callers. */
public class Resumed {
    static final int DEPTH = 30;
    static volatile long sink;

    static void work() {
        long value = sink;
        for (int i = 0; i < 200_000; i++) value = value * 33 ^ i;
        sink = value;
    }

    // So many arguments that some are passed on the stack.
    static void descend(int left, long a, long b, long c, long d, long e, long f, long g) {
        if (left > 1) {
            descend(left - 1, b, c, d, e, f, g, a);
        } else {
            LockSupport.parkNanos(100_000);
            work();
        }
        sink += a;
    }

    static void shallow() {
        for (;;) descend(DEPTH, 1, 2, 3, 4, 5, 6, 7);
    }

    static void deep() {
        for (;;) descend(3 * DEPTH, 1, 2, 3, 4, 5, 6, 7);
    }

    public static void main(String[] arguments) throws Exception {
        Thread.startVirtualThread(Resumed::shallow);
        Thread.startVirtualThread(Resumed::deep);
        System.out.println("ready");
        for (;;) {
            Thread.sleep(300);
            System.gc();
        }
    }
}
