import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.time.Duration;
import javax.tools.ToolProvider;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedMethod;
import jdk.jfr.consumer.RecordingFile;

/** Usage: Compiler SECONDS JAVAC_ARG... Runs javac over and over, and prints what Flight Recorder saw of that. */
public class Compiler {
    static void compile(long seconds, String[] arguments) {
        for (long end = System.nanoTime() + seconds * 1_000_000_000; System.nanoTime() < end; ) {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) != 0) System.exit(1);
        }
    }

    static void measured(long seconds, String[] arguments) {
        compile(seconds, arguments);
    }

    public static void main(String[] arguments) throws Exception {
        long seconds = Long.parseLong(arguments[0]);
        String[] forJavac = java.util.Arrays.copyOfRange(arguments, 1, arguments.length);
        compile(seconds / 2, forJavac);
        Path file = Path.of("compiler.jfr");
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(2));
            System.out.println("ready");
            new BufferedReader(new InputStreamReader(System.in)).readLine();
            recording.start();
            measured(seconds, forJavac);
            recording.stop();
            recording.dump(file);
        }
        for (RecordedEvent event : RecordingFile.readAllEvents(file)) {
            if (!event.getThread("sampledThread").getJavaName().equals("main")) continue;
            RecordedMethod method = event.getStackTrace().getFrames().get(0).getMethod();
            System.out.println(method.getType().getName() + "." + method.getName() + " 1");
        }
    }
}
