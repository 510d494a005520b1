import com.sun.management.GarbageCollectorMXBean;
import com.sun.management.GcInfo;
import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;

/** Acts on each line of its input, "ACT NUMBER", and prints what the JVM itself has counted. */
public class Garbage {
    record Order(long id, long price, long count) {}

    static final int MIB = 1 << 20;
    static final String[] METHODS = {"makeOrders", "makeRows", "makeBuffers", "makeImages"};
    static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    static final List<Object> kept = new ArrayList<>();
    static final AtomicLongArray allocated = new AtomicLongArray(METHODS.length);
    static volatile Object sink;

    static void makeOrders(int bytes) {
        for (int i = 0; i < bytes / 40; i++)
            sink = new Order(i, i, i);
    }

    static void makeRows(int bytes) {
        for (int i = 0; i < bytes / 1000; i++)
            sink = new String[250];
    }

    /** A fair part of a TLAB, so these land both inside and outside. */
    static void makeBuffers() {
        sink = new byte[ThreadLocalRandom.current().nextInt(20_000, 100_000)];
    }

    static void makeImages() {
        sink = new int[MIB / 2];
    }

    /** The methods take turns at random, many times within one TLAB. */
    static void mix(long bytes) {
        long before = THREADS.getCurrentThreadAllocatedBytes();
        for (long end = before + bytes; before < end;) {
            int draw = ThreadLocalRandom.current().nextInt(1000);
            int method = draw < 500 ? 0 : draw < 750 ? 1 : draw < 997 ? 2 : 3;
            switch (method) {
                case 0 -> makeOrders(30_000);
                case 1 -> makeRows(30_000);
                case 2 -> makeBuffers();
                default -> makeImages();
            }
            long after = THREADS.getCurrentThreadAllocatedBytes();
            allocated.addAndGet(method, after - before);
            before = after;
        }
    }

    static void inThreads(String name, int count, Runnable work) throws InterruptedException {
        AtomicLong total = new AtomicLong();
        for (int i = 0; i < count; i++) {
            Thread thread = new Thread(() -> {
                work.run();
                total.addAndGet(THREADS.getCurrentThreadAllocatedBytes());
            }, name);
            thread.start();
            thread.join();
        }
        System.out.println(name + " " + total);
    }

    static void leak(int mebibytes) {
        for (int i = 0; i < mebibytes * 1024; i++) {
            kept.add(new byte[1000]);
            makeRows(10_000);
        }
    }

    /** Keeps that much more, and from then on does little but collect. */
    static void thrash(int mebibytes) {
        for (int i = 0; i < mebibytes * 1024; i++)
            kept.add(new byte[1000]);
        System.gc();
        System.out.println("heap " + heapAfterLastCollection());
        new Thread(() -> {
            for (;;)
                System.gc();
        }).start();
    }

    static long heapAfterLastCollection() {
        GcInfo last = null;
        for (var collector : ManagementFactory.getPlatformMXBeans(GarbageCollectorMXBean.class)) {
            GcInfo info = collector.getName().contains("Pauses") ? null : collector.getLastGcInfo();
            if (info != null && (last == null || info.getEndTime() > last.getEndTime()))
                last = info;
        }
        long bytes = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans())
            bytes += pool.getType() == MemoryType.HEAP ? last.getMemoryUsageAfterGc().get(pool.getName()).getUsed() : 0;
        return bytes;
    }

    /** Computes between allocations, so that `steps` sets its rate of garbage. */
    static long serve(long milliseconds, int steps) {
        long requests = 0, hash = 1, before = THREADS.getCurrentThreadCpuTime();
        long bytes = THREADS.getCurrentThreadAllocatedBytes();
        for (long end = System.nanoTime() + milliseconds * 1_000_000; System.nanoTime() < end; requests++) {
            makeRows(100_000);
            for (int i = 0; i < steps; i++)
                hash = hash * 6364136223846793005L + (hash >>> 33);
        }
        System.out.println("cpu_ns " + (THREADS.getCurrentThreadCpuTime() - before));
        System.out.println("served_bytes " + (THREADS.getCurrentThreadAllocatedBytes() - bytes));
        sink = hash;
        return requests;
    }

    public static void main(String[] arguments) throws InterruptedException {
        mix(8L * MIB);
        System.out.println("ready");
        int steps = 0;
        for (Scanner input = new Scanner(System.in); input.hasNext();) {
            String act = input.next();
            int number = input.nextInt();
            for (int i = 0; i < METHODS.length; i++)
                allocated.set(i, 0);
            switch (act) {
                case "mix" -> inThreads(act, 1, () -> mix((long) number * MIB));
                case "brief" -> inThreads(act, number, () -> makeRows(100_000));
                case "leak" -> leak(number);
                case "collect" -> System.gc();
                case "thrash" -> thrash(number);
                case "heap" -> System.out.println("heap " + heapAfterLastCollection());
                case "steps" -> steps = number;
                case "serve" -> System.out.println("served " + serve(number, steps));
                default -> throw new IllegalArgumentException(act);
            }
            for (int i = 0; act.equals("mix") && i < METHODS.length; i++)
                System.out.println(METHODS[i] + " " + allocated.get(i));
            System.out.println("finished");
        }
    }
}
