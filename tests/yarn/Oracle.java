import module java.base;

import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.QueueACL;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceInformation;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.AsyncDispatcher;
import org.apache.hadoop.yarn.security.YarnAuthorizationProvider;
import org.apache.hadoop.yarn.server.resourcemanager.RMContextImpl;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.placement.PlacementManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ResourceLimits;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CSQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;
import org.apache.log4j.Level;
import org.apache.log4j.LogManager;

/**
 * Asks Hadoop's own CapacityScheduler what it makes of a configuration, on a cluster of the one node that the
 * configuration describes. No service is started, so nothing listens.
 *
 * <p>Each line of input is a JSON list of files, and gets one line of JSON in reply. The arguments are the people
 * to try against the ACLs, each as USER:GROUP; a user is also in the group of the same name.
 */
public class Oracle {
    private static final String PREFIX = "yarn.scheduler.capacity.";
    private static final String NO_LABEL = "";

    private final List<UserGroupInformation> people = new ArrayList<>();

    void main(String[] args) throws Exception {
        // Hadoop's threads would keep the JVM alive, and the test waiting.
        Thread.currentThread().setUncaughtExceptionHandler((_, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        LogManager.getLoggerRepository().setThreshold(Level.OFF);
        DefaultMetricsSystem.setMiniClusterMode(true);

        for (String person : args) {
            String[] names = person.split(":");
            people.add(UserGroupInformation.createUserForTesting(names[0], names));
        }

        ObjectMapper json = new ObjectMapper();
        for (String line; (line = IO.readln()) != null; ) {
            IO.println(json.writeValueAsString(answer(json.readValue(line, String[].class))));
        }
        System.exit(0);
    }

    private Map<String, Object> answer(String[] files) throws Exception {
        try {
            return load(files);
        } catch (RuntimeException refusal) {
            Throwable cause = refusal;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return Map.of("refusal", cause.toString());
        } finally {
            QueueMetrics.clearQueueMetrics();
            DefaultMetricsSystem.shutdown();
            YarnAuthorizationProvider.destroy();
        }
    }

    private Map<String, Object> load(String[] files) throws Exception {
        YarnConfiguration conf = new YarnConfiguration();
        for (String file : files) {
            conf.addResource(new Path(file));
        }
        ResourceUtils.resetResourceTypes(conf);

        RMNodeLabelsManager labels = new RMNodeLabelsManager();
        labels.init(conf);
        RMContextImpl context = new RMContextImpl(new AsyncDispatcher(), null, null, null, null, null, null, null, null);
        context.setYarnConfiguration(conf);
        context.setNodeLabelManager(labels);
        context.setQueuePlacementManager(new PlacementManager());

        CapacityScheduler scheduler = new CapacityScheduler();
        context.setScheduler(scheduler);
        scheduler.setRMContext(context);
        scheduler.setConf(conf);
        scheduler.init(conf);

        // What the scheduler does when a node registers.
        Resource node = nodeResources(conf);
        labels.activateNode(NodeId.newInstance("node", 1), node);
        scheduler.getRootQueue().updateClusterResource(node, new ResourceLimits(node));

        return Map.of(
                "is_legacy", scheduler.getConfiguration().isLegacyQueueMode(),
                "calculator", scheduler.getResourceCalculator().getClass().getSimpleName(),
                "root", describe(scheduler.getRootQueue(), conf));
    }

    private static Resource nodeResources(YarnConfiguration conf) {
        Resource node = Resource.newInstance(
                conf.getLong(YarnConfiguration.NM_PMEM_MB, 0), conf.getInt(YarnConfiguration.NM_VCORES, 0));
        conf.getPropsWithPrefix(YarnConfiguration.NM_RESOURCES_PREFIX)
                .forEach((name, amount) -> node.setResourceValue(name, Long.parseLong(amount)));
        return node;
    }

    private Map<String, Object> describe(CSQueue queue, YarnConfiguration conf) {
        List<CSQueue> children = queue.getChildQueues() == null ? List.of() : queue.getChildQueues();
        String path = queue.getQueuePath();

        return Map.of(
                "path", path,
                "written_capacity", conf.getTrimmed(PREFIX + path + ".capacity", ""),
                "written_maximum", conf.getTrimmed(PREFIX + path + ".maximum-capacity", ""),
                "guarantee", amounts(queue.getEffectiveCapacity(NO_LABEL)),
                "maximum", amounts(queue.getEffectiveMaxCapacity(NO_LABEL)),
                "max_seconds", queue.getMaximumApplicationLifetime(),
                "default_seconds", queue.getDefaultApplicationLifetime(),
                "submitters", people.stream()
                        .filter(person -> maySubmit(queue, person))
                        .map(UserGroupInformation::getUserName)
                        .toList(),
                "children", children.stream().map(child -> describe(child, conf)).toList());
    }

    private static boolean maySubmit(CSQueue queue, UserGroupInformation person) {
        return queue.hasAccess(QueueACL.SUBMIT_APPLICATIONS, person)
                || queue.hasAccess(QueueACL.ADMINISTER_QUEUE, person);
    }

    private static Map<String, Long> amounts(Resource resource) {
        Map<String, Long> amounts = new HashMap<>();
        for (ResourceInformation information : resource.getResources()) {
            amounts.put(information.getName(), information.getValue());
        }
        return amounts;
    }
}
