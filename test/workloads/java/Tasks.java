import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A service on virtual threads that counts its own waiting threads. It takes acts on standard input.
 *
 * <p>"between FROM_NS TO_NS" prints, for each clock, the mean number of threads in that time, in thousandths.
 */
public class Tasks {
    static final int CLIENTS = 96;
    static final int REGULARS = 8;
    static final int IDLERS = 3;
    static final int DEPTH = 40;

    enum Clock {
        fetchPrice,
        backOff,
        bookSeat,
        briefRequest;

        private long inside, totalNs, sinceNs;

        synchronized long add(int change) {
            long nowNs = System.nanoTime();
            totalNs += inside * (nowNs - sinceNs);
            sinceNs = nowNs;
            inside += change;
            return totalNs;
        }
    }

    interface Job {
        void run() throws Exception;
    }

    record Reading(long timeNs, long[] totalsNs) {}

    static final List<Reading> history = new CopyOnWriteArrayList<>();
    static final ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
    static final CountDownLatch never = new CountDownLatch(1);
    static final Semaphore atLatch = new Semaphore(0);
    static volatile Object garbage;

    static Runnable runnable(Job job) {
        return () -> {
            try {
                job.run();
            } catch (Exception exception) {
                throw new IllegalStateException(exception);
            }
        };
    }

    static void spawn(Job job) {
        Thread.startVirtualThread(runnable(job));
    }

    static void spawnPlatform(Job job) {
        Thread.ofPlatform().daemon().start(runnable(job));
    }

    static int between(int least, int most) {
        return ThreadLocalRandom.current().nextInt(least, most);
    }

    static void servePrices(Socket socket) throws Exception {
        while (socket.getInputStream().read() >= 0) {
            Thread.sleep(between(100, 200));
            socket.getOutputStream().write(7);
        }
    }

    static void acceptClients(ServerSocket server) throws Exception {
        while (true) {
            Socket socket = server.accept();
            spawn(() -> servePrices(socket));
        }
    }

    static void fetchPrice(SocketChannel channel, boolean asStream) throws Exception {
        channel.write(ByteBuffer.allocate(1));
        Clock.fetchPrice.add(1);
        if (asStream)
            channel.socket().getInputStream().read();
        else
            channel.read(ByteBuffer.allocate(1));
        Clock.fetchPrice.add(-1);
    }

    static void backOff() throws Exception {
        Clock.backOff.add(1);
        Thread.sleep(between(50, 250)); // backs off
        Clock.backOff.add(-1);
    }

    static void bookSeat(ReentrantLock lock) {
        Clock.bookSeat.add(1);
        lock.lock();
        Clock.bookSeat.add(-1);
    }

    static void runClient(ServerSocket server, ReentrantLock lock) throws Exception {
        SocketChannel channel = SocketChannel.open(server.getLocalSocketAddress());
        for (int round = 0;; round++) {
            fetchPrice(channel, round % 2 == 0);
            backOff();
            bookSeat(lock);
            Thread.sleep(15);
            lock.unlock();
        }
    }

    static void briefRequest() throws Exception {
        Clock.briefRequest.add(1);
        Thread.sleep(between(10, 50));
        Clock.briefRequest.add(-1);
    }

    /** Makes enough garbage for the collector to keep moving the threads. */
    static void comeAndGo() throws Exception {
        while (true) {
            for (int i = 0; i < 10; i++) {
                executor.execute(runnable(Tasks::briefRequest));
                garbage = new byte[32768];
            }
            long[] totalsNs = new long[Clock.values().length];
            for (Clock clock : Clock.values())
                totalsNs[clock.ordinal()] = clock.add(0);
            Instant now = Instant.now();
            history.add(new Reading(now.getEpochSecond() * 1_000_000_000 + now.getNano(), totalsNs));
            Thread.sleep(5);
        }
    }

    static ServerSocket listen() throws Exception {
        ServerSocket server = new ServerSocket(0, CLIENTS, InetAddress.getLoopbackAddress());
        System.out.println("port " + server.getLocalPort());
        spawn(() -> acceptClients(server));
        return server;
    }

    static void repeat(Job step) {
        executor.execute(runnable(() -> {
            while (true)
                step.run();
        }));
    }

    /** Each keeps to one method, so that a short recording can tell a fault from chance. */
    static void addRegulars() throws Exception {
        ServerSocket server = listen();
        ReentrantLock lock = new ReentrantLock(true);
        for (int i = 0; i < REGULARS; i++) {
            SocketChannel channel = SocketChannel.open(server.getLocalSocketAddress());
            repeat(() -> fetchPrice(channel, false));
            repeat(Tasks::backOff);
            repeat(() -> {
                bookSeat(lock);
                Thread.sleep(15);
                lock.unlock();
            });
        }
        spawnPlatform(Tasks::comeAndGo);
        Thread.sleep(100);
    }

    static void openShop() throws Exception {
        ServerSocket server = listen();
        for (int group = 0; group < CLIENTS / 32; group++) {
            ReentrantLock lock = new ReentrantLock(true);
            for (int i = 0; i < 32; i++)
                executor.execute(runnable(() -> runClient(server, lock)));
        }
        spawnPlatform(Tasks::comeAndGo);
        Thread.sleep(300);
    }

    static void takeJob(BlockingQueue<Object> queue) throws Exception {
        queue.take();
    }

    static void borrowConnection(BlockingQueue<Object> pool) throws Exception {
        pool.take();
    }

    static void heartbeat() throws Exception {
        while (true)
            Thread.sleep(600_000);
    }

    static Void awaitLatch() throws Exception {
        atLatch.release();
        never.await();
        return null;
    }

    static void inPool() throws Exception {
        awaitLatch();
    }

    static void inOwnExecutor() throws Exception {
        awaitLatch();
    }

    static Void inScope() throws Exception {
        return awaitLatch();
    }

    /** The class is a preview, and is made in another way in each release. */
    static void openScope() throws Exception {
        Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
        Object scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
        Callable<Void> subtask = Tasks::inScope;
        type.getMethod("fork", Callable.class).invoke(scope, subtask);
        type.getMethod("join").invoke(scope);
    }

    /** Parks on the way down, so that its frames are frozen a few at a time. */
    static void descend(int levels) throws Exception {
        LockSupport.parkNanos(1000);
        if (levels > 1)
            descend(levels - 1);
        else
            awaitLatch();
    }

    static void enterMonitor(Object monitor) {
        synchronized (monitor) {
            garbage = monitor;
        }
    }

    static void awaitMonitor(Object monitor) throws Exception {
        synchronized (monitor) {
            monitor.wait();
        }
    }

    static void addSleepers() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(IDLERS, Thread.ofVirtual().factory());
        Object held = new Object();
        CountDownLatch taken = new CountDownLatch(1);
        spawnPlatform(() -> {
            synchronized (held) {
                taken.countDown();
                never.await();
            }
        });
        taken.await();
        for (int i = 0; i < IDLERS; i++) {
            spawn(() -> takeJob(new LinkedBlockingQueue<>()));
            spawn(() -> borrowConnection(new LinkedBlockingQueue<>()));
            spawn(Tasks::heartbeat);
            spawn(() -> descend(DEPTH));
            pool.execute(runnable(Tasks::inPool));
            Executors.newVirtualThreadPerTaskExecutor().execute(runnable(Tasks::inOwnExecutor));
            spawnPlatform(Tasks::openScope);
            spawn(Tasks::openScope);
            /* Before 24 these keep their carriers. */
            if (Runtime.version().feature() >= 24) {
                spawn(() -> enterMonitor(held));
                spawn(() -> awaitMonitor(new Object()));
            }
        }
        /* Those that descend, are in the pool or an executor, or in either kind of scope. */
        atLatch.acquire(5 * IDLERS);
        /* From now on all that refers to them is out of date until it is used. */
        System.gc();
    }

    static void crowdMost(CountDownLatch started) throws Exception {
        started.countDown();
        never.await();
    }

    static void crowdRest(CountDownLatch started) throws Exception {
        started.countDown();
        Thread.sleep(3_600_000);
    }

    static void addCrowd(int count) throws Exception {
        CountDownLatch started = new CountDownLatch(count);
        List<Runnable> jobs = new ArrayList<>(Collections.nCopies(count * 3 / 5, runnable(() -> crowdMost(started))));
        jobs.addAll(Collections.nCopies(count * 2 / 5, runnable(() -> crowdRest(started))));
        Collections.shuffle(jobs);
        jobs.forEach(executor::execute);
        started.await();
    }

    /** A thread's id decides its slot in its executor's set, and a service that has run for long has used them all. */
    static void skipIds(int count) {
        for (int i = 0; i < count; i++)
            Thread.ofVirtual().unstarted(() -> {});
    }

    static Reading nearest(String timeNs) {
        return Collections.min(history, Comparator.comparing(reading -> Math.abs(reading.timeNs - Long.parseLong(timeNs))));
    }

    static void printClocks(Reading before, Reading after) {
        for (Clock clock : Clock.values()) {
            long totalNs = after.totalsNs[clock.ordinal()] - before.totalsNs[clock.ordinal()];
            System.out.println(clock + " " + totalNs * 1000 / (after.timeNs - before.timeNs));
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "shop" -> openShop();
                case "regulars" -> addRegulars();
                case "sleepers" -> addSleepers();
                case "crowd" -> addCrowd(Integer.parseInt(words[1]));
                case "skip" -> skipIds(Integer.parseInt(words[1]));
                case "between" -> printClocks(nearest(words[1]), nearest(words[2]));
                default -> throw new IllegalArgumentException(line);
            }
            System.out.println("finished " + words[0]);
        }
    }
}
