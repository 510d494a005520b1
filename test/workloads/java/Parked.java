import java.util.concurrent.CountDownLatch;

/** Parks virtual threads under a known chain, which most reach in compiled code. It compiles with Java 17. */
public class Parked {
    static final int THREADS = 300;
    static final CountDownLatch never = new CountDownLatch(1), started = new CountDownLatch(THREADS);

    static void awaitStock() throws InterruptedException {
        started.countDown();
        never.await();
    }

    static void serve() {
        try {
            awaitStock();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] arguments) throws Exception {
        var start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        for (int i = 0; i < THREADS; i++) start.invoke(null, (Runnable) Parked::serve);
        started.await();
        System.out.println("ready");
        System.in.read();
    }
}
