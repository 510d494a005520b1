/** Runs in a JVM that another language has started, through host_jvm.c. */
public class Guest {
    static long sink;

    static native void enterHost();

    static void callBack(int unused) {
        enterHost();
    }

    static void churn() {
        for (int i = 0; i < 1000000; i++)
            sink = sink * 31 + i;
    }

    static void nap() throws InterruptedException {
        Thread.sleep(20);
    }

    static void work(int milliseconds) throws InterruptedException {
        for (long end = System.nanoTime() + milliseconds * 1000000L; System.nanoTime() < end;)
            churn();
        for (int i = 0; i < 10; i++)
            nap();
    }
}
