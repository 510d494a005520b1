import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** A pool whose every job is stuck by the time of "ready", beside one that has none. */
public class Starved {
    static final CountDownLatch started = new CountDownLatch(2);

    /** The job that it waits for is queued behind it. */
    static Object awaitSubtask(ExecutorService pool) throws Exception {
        started.countDown();
        started.await();
        return pool.submit(() -> {}).get();
    }

    static Object borrowConnection(Semaphore connections) throws Exception {
        started.countDown();
        while (!connections.tryAcquire(200, TimeUnit.MILLISECONDS)) {}
        return null;
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService starved = Executors.newFixedThreadPool(2, job -> new Thread(job, "starved"));
        ExecutorService spare = Executors.newFixedThreadPool(2, job -> new Thread(job, "spare"));
        for (int i = 0; i < 2; i++) spare.submit(() -> {}).get();
        starved.submit(() -> awaitSubtask(starved));
        starved.submit(() -> borrowConnection(new Semaphore(0)));
        started.await();
        System.out.println("ready");
    }
}
