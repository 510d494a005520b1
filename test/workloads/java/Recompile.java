import java.util.spi.ToolProvider;

/** Runs javac with its own arguments again and again. */
public class Recompile {
    public static void main(String[] arguments) {
        ToolProvider javac = ToolProvider.findFirst("javac").orElseThrow();
        System.out.println("ready");
        while (javac.run(System.out, System.err, arguments) == 0) System.out.println("compiled");
    }
}
