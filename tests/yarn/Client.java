import module java.base;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.NMTokenCache;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Answers cluster.py, a line of JSON for a line. Each application's master is a thread here, which YARN calls
 * unmanaged, so the only containers are the ones asked for and no application has to start a JVM.
 */
public class Client {
    static final ObjectMapper JSON = new ObjectMapper();
    static final YarnConfiguration CONF = new YarnConfiguration();
    static final long POLL_MSEC = CONF.getLong("allot.test.poll-ms", 50);
    static final YarnClient YARN = YarnClient.createYarnClient();
    static final Map<String, Master> MASTERS = new HashMap<>();

    static double now() {
        return System.currentTimeMillis() / 1000.0;
    }

    static class Master extends Thread {
        final JsonNode order;
        final double submitted = now();
        final ApplicationId id;
        final Map<String, Map<String, Object>> containers = new ConcurrentSkipListMap<>();
        volatile String failure = "";

        Master(JsonNode order) throws Exception {
            this.order = order;
            var application = YARN.createApplication().getApplicationSubmissionContext();
            application.setUnmanagedAM(true);
            application.setAMContainerSpec(
                    ContainerLaunchContext.newInstance(null, null, null, null, null, null));
            id = YARN.submitApplication(application);
            setDaemon(true);
        }

        @Override
        public void run() {
            try {
                var attempt = ApplicationAttemptId.newInstance(id, 1);
                while (YARN.getApplicationReport(id).getYarnApplicationState()
                                != YarnApplicationState.ACCEPTED
                        || YARN.getApplicationAttemptReport(attempt).getYarnApplicationAttemptState()
                                != YarnApplicationAttemptState.LAUNCHED)
                    Thread.sleep(POLL_MSEC);
                var user = UserGroupInformation.createRemoteUser(attempt.toString());
                user.addToken(YARN.getAMRMToken(id));
                user.doAs((PrivilegedExceptionAction<Void>) this::serve);
            } catch (Exception error) {
                failure = error.toString();
            }
        }

        Void serve() throws Exception {
            try (AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
                    NMClient nodes = NMClient.createNMClient()) {
                var tokens = new NMTokenCache();
                manager.setNMTokenCache(tokens);
                nodes.setNMTokenCache(tokens);
                nodes.cleanupRunningContainersOnStop(false);
                manager.init(CONF);
                nodes.init(CONF);
                manager.start();
                nodes.start();
                manager.registerApplicationMaster("127.0.0.1", -1, "");
                runContainers(manager, nodes);
                manager.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
            }
            return null;
        }

        void runContainers(AMRMClient<ContainerRequest> manager, NMClient nodes) throws Exception {
            int count = order.get("count").asInt();
            var size = Resource.newInstance(0, 0);
            order.get("resources").fields().forEachRemaining(
                    amount -> size.setResourceValue(amount.getKey(), amount.getValue().asLong()));
            var request = new ContainerRequest(size, null, null, Priority.newInstance(0));
            for (int i = 0; i < count; i++)
                manager.addContainerRequest(new ContainerRequest(size, null, null, request.getPriority()));

            for (int ended = 0; ended < count; Thread.sleep(POLL_MSEC)) {
                var news = manager.allocate(0);
                for (Container container : news.getAllocatedContainers()) {
                    // The ResourceManager can grant again what it has not yet heard was satisfied.
                    if (containers.size() == count) {
                        manager.releaseAssignedContainer(container.getId());
                        continue;
                    }
                    manager.removeContainerRequest(request);
                    nodes.startContainer(container, launchContext());
                    containers.put(container.getId().toString(),
                            new ConcurrentHashMap<>(Map.of("port", container.getNodeId().getPort())));
                }
                for (ContainerStatus status : news.getCompletedContainersStatuses()) {
                    var record = containers.get(status.getContainerId().toString());
                    if (record != null && !record.containsKey("exit_code")) {
                        record.put("diagnostics", status.getDiagnostics());
                        record.put("exit_code", status.getExitStatus());
                        ended++;
                    }
                }
            }
        }

        ContainerLaunchContext launchContext() {
            Map<String, String> environment = new HashMap<>();
            order.get("env").fields().forEachRemaining(
                    variable -> environment.put(variable.getKey(), variable.getValue().asText()));
            Map<String, LocalResource> files = new HashMap<>();
            var visibility = LocalResourceVisibility.valueOf(order.get("visibility").asText());
            for (JsonNode path : order.get("files")) {
                var file = new File(path.asText());
                files.put(file.getName(), LocalResource.newInstance(URL.fromURI(file.toURI()),
                        LocalResourceType.FILE, visibility, file.length(), file.lastModified()));
            }
            return ContainerLaunchContext.newInstance(
                    files, environment, List.of(order.get("command").asText()), null, null, null);
        }

        Map<String, Object> status() {
            // Read first, so that an application shown as over has all its containers' ends.
            boolean isOver = !isAlive();
            return Map.of("submitted", submitted, "is_over", isOver, "failure", failure, "containers",
                    containers);
        }
    }

    static Map<Integer, Map<String, Long>> nodes() throws Exception {
        Map<Integer, Map<String, Long>> nodes = new HashMap<>();
        for (NodeReport node : YARN.getNodeReports(NodeState.RUNNING))
            nodes.put(node.getNodeId().getPort(), Stream.of(node.getCapability().getResources())
                    .collect(Collectors.toMap(ResourceInformation::getName, ResourceInformation::getValue)));
        return nodes;
    }

    static Object answer(JsonNode order) throws Exception {
        return switch (order.get("do").asText()) {
            case "nodes" -> nodes();
            case "submit" -> {
                var master = new Master(order);
                MASTERS.put(master.id.toString(), master);
                master.start();
                yield master.id.toString();
            }
            case "status" -> MASTERS.get(order.get("application").asText()).status();
            case "kill" -> {
                YARN.killApplication(MASTERS.get(order.get("application").asText()).id);
                yield true;
            }
            default -> throw new IllegalArgumentException("unknown order " + order);
        };
    }

    static void main() throws Exception {
        YARN.init(CONF);
        YARN.start();
        for (String line; (line = IO.readln()) != null;)
            IO.println(JSON.writeValueAsString(answer(JSON.readTree(line))));
        System.exit(0);
    }
}
