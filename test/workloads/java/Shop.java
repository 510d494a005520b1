package shop;

import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;

/** Performs the acts that its arguments name or, with none, those that come on standard input. */
public class Shop {
    static final long MS = 1_000_000;
    static final long SLICE = 100 * MS;
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static volatile long sink;

    /** Some of the thread's CPU time, so that a busy machine gives as many samples as an idle one. */
    static class Budget {
        final long end;

        Budget(long duration) { end = used() + duration; }

        static long used() {
            try (BufferedReader file = new BufferedReader(new FileReader("/proc/thread-self/schedstat"))) {
                return Long.parseLong(file.readLine().split(" ")[0]);
            } catch (IOException e) {
                throw new IllegalStateException(e);
            }
        }

        boolean remains() { return used() < end; }
    }

    static long spin(long value) {
        for (int i = 0; i < 50_000; i++) value = value * 31 + (value >>> 7); // spins
        return value;
    }

    static class Basket {
        long total(long value) {
            return größe𝛑(value) + 1; // calls size
        }

        static long größe𝛑(long value) {
            return spin(value) + 1; // calls spin
        }
    }

    static long checkout(long value) {
        return new Basket().total(value) + 1; // calls total
    }

    static void chain(long duration) {
        for (long end = System.nanoTime() + duration; System.nanoTime() < end; ) sink = checkout(sink);
    }

    // Tiny methods behind an interface spend their time in prologues, epilogues and dispatch stubs.
    static final LongUnaryOperator[] STEPS = {new Add(), new Twice(), new Copy(), new Flip()};

    static class Add implements LongUnaryOperator {
        public long applyAsLong(long value) { return value + 1; }
    }

    static class Twice implements LongUnaryOperator {
        public long applyAsLong(long value) { return value * 2; }
    }

    static class Flip implements LongUnaryOperator {
        public long applyAsLong(long value) { return ~value; }
    }

    static class Copy implements LongUnaryOperator {
        final byte[] bytes = new byte[256];

        public long applyAsLong(long value) {
            System.arraycopy(bytes, 0, bytes, 128, (int) value & 127);
            return value;
        }
    }

    static long applyAll(long value) {
        for (int i = 0; i < 1000; i++) value = STEPS[i & 3].applyAsLong(value);
        return value;
    }

    static void dispatch(long duration) {
        for (long end = System.nanoTime() + duration; System.nanoTime() < end; ) sink = applyAll(sink);
    }

    static native long throughC(long value);

    static long calledBack(long value) {
        return spin(value);
    }

    static void jni() {
        System.load(System.getProperty("library"));
        for (long end = System.nanoTime() + SLICE; System.nanoTime() < end; ) sink = throughC(sink);
    }

    static void allocate() {
        for (int i = 0; i < 50; i++) sink += ByteBuffer.allocateDirect(1 << 20).capacity();
    }

    static void nap(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void takeMonitor() {
        synchronized (monitor) { sink++; }
    }

    static void takeLock() {
        lock.lock();
        lock.unlock();
    }

    static void timed(String name, Runnable work) {
        long start = System.nanoTime();
        work.run();
        long elapsed = System.nanoTime() - start;
        System.out.println(name.concat(" ").concat(Long.toString(elapsed)));
    }

    static void hold(CountDownLatch held) {
        held.countDown();
        nap(150);
    }

    static void contend() throws InterruptedException {
        for (int round = 0; round < 5; round++) {
            CountDownLatch monitorHeld = new CountDownLatch(1), lockHeld = new CountDownLatch(1);
            start(() -> { synchronized (monitor) { hold(monitorHeld); } });
            monitorHeld.await();
            timed("takeMonitor", Shop::takeMonitor);
            start(() -> { lock.lock(); hold(lockHeld); lock.unlock(); });
            lockHeld.await();
            timed("takeLock", Shop::takeLock);
            timed("nap", () -> nap(100));
        }
    }

    /** Loaded again and again, under two names of one length. */
    public static class ForAnn implements Runnable {
        public void run() {
            long value = 1;
            for (int i = 0; i < 3_000_000; i++) value = value * 31 + (value >>> 7);
            System.getProperties().put("result", value);
        }
    }

    static class Loader extends ClassLoader {
        Runnable make(String classFile) throws ReflectiveOperationException {
            byte[] bytes = classFile.getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void askAnn(Runnable guest) { guest.run(); }

    static void askBob(Runnable guest) { guest.run(); }

    static void churn() throws Exception {
        try (InputStream input = Shop.class.getResourceAsStream("Shop$ForAnn.class")) {
            String classFile = new String(input.readAllBytes(), StandardCharsets.ISO_8859_1);
            for (int round = 0; round < 12; round++) {
                askAnn(new Loader().make(classFile));
                System.gc();
                askBob(new Loader().make(classFile.replace("ForAnn", "ForBob")));
                System.gc();
            }
        }
    }

    // Compiled while Rate has no subclass, and still on the stack when loading one makes that code invalid.
    static class Rate {
        int get() { return 1; }
    }

    static class OtherRate extends Rate {
        int get() { return 2; }
    }

    static Rate rate = new Rate();

    static void outdated(Runnable work) {
        work.run(); // is outdated
        sink += rate.get();
    }

    static void deoptimize() throws Exception {
        Runnable[] works = {() -> {}, () -> {}, () -> {}};
        for (long end = System.nanoTime() + 300 * MS; System.nanoTime() < end; ) {
            for (Runnable work : works) outdated(work);
        }
        outdated(Shop::invalidate);
    }

    static void invalidate() {
        try {
            rate = (Rate) Class.forName("shop.Shop$OtherRate").getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
        for (Budget budget = new Budget(200 * MS); budget.remains(); ) chain(SLICE);
    }

    interface Wait {
        void run() throws InterruptedException;
    }

    static void start(Wait work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    static void awaitNotify() throws InterruptedException {
        Object object = new Object();
        synchronized (object) { object.wait(); }
    }

    static void awaitCondition() throws InterruptedException {
        ReentrantLock own = new ReentrantLock();
        Condition never = own.newCondition();
        own.lock();
        never.await();
    }

    static void stuckOnMonitor() {
        synchronized (Shop.class) { sink++; }
    }

    static void perform(String act) throws Exception {
        switch (act) {
            case "chain" -> { for (Budget budget = new Budget(400 * MS); budget.remains(); ) chain(SLICE); }
            case "endless" -> chain(600_000 * MS);
            case "dispatch" -> { for (Budget budget = new Budget(400 * MS); budget.remains(); ) dispatch(SLICE); }
            case "jni" -> { for (Budget budget = new Budget(300 * MS); budget.remains(); ) jni(); }
            case "allocate" -> allocate();
            case "contend" -> contend();
            case "churn" -> churn();
            case "deoptimize" -> deoptimize();
            default -> throw new IllegalArgumentException(act);
        }
        System.out.println("finished ".concat(act));
    }

    public static synchronized void main(String[] acts) throws Exception {
        for (String act : acts) perform(act);
        if (acts.length == 0) {
            start(Shop::awaitNotify);
            start(Shop::awaitCondition);
            start(Shop::stuckOnMonitor);
            Executors.newFixedThreadPool(1).submit(() -> Thread.currentThread().setName("pool")).get();
            Budget.used();
            chain(200 * MS);
            dispatch(200 * MS);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            System.out.println("ready");
            for (String act; (act = input.readLine()) != null; ) perform(act);
        }
        System.exit(0);
    }
}
